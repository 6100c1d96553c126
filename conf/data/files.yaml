# Your own text, tables, CoNLL or SQuAD files: data.train=FILE, FOLDER or GLOB
defaults: [_base, _self_]

kind: files
encoding: null # null: by the content, where that leaves no doubt
format: null # text, csv, tsv, json, jsonl, parquet, xlsx, conll, mediawiki or wikiextractor; null: by name and content
sheet: null # of a spreadsheet, by name or by number from 0; null: the first with a usual name for a column
