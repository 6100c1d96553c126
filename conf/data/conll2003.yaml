# CoNLL-2003, named entities in English news, from the hub; for task=tag. data.label=pos_tags gives parts of speech
defaults: [hub, _self_]

name: eriktks/conll2003
revision: refs/convert/parquet # The main branch holds only a script, which `datasets` does not run.
val: validation
test: test
