# Your own text, tables, CoNLL or SQuAD files: data.train=FILE, FOLDER or GLOB
defaults: [_base, _self_]

kind: files
encoding: null # null: UTF-8, UTF-16 or UTF-32
format: null # text, csv, tsv, json, jsonl, parquet, xlsx, conll, mediawiki or wikiextractor; null: by name and content
