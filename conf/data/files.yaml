# Your own text, JSON Lines or Parquet: data.train=FILE, FOLDER or GLOB
defaults: [_base, _self_]

kind: files
encoding: null # null: UTF-8, UTF-16 or UTF-32
format: null # text, jsonl, parquet, mediawiki or wikiextractor; null: by the extension and the first line
