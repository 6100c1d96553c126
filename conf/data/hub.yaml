# Any text data set on the Hugging Face hub: data.name=OWNER/NAME
defaults: [_base, _self_]

kind: hub
name: null
config: null
revision: null
train: train # Here train, val and test name splits of the data set.
rows_are_lines: false # true: the rows are the lines of one long text
