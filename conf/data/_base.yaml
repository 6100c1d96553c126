# The keys that every source has.
train: null
val: null # null: cut from the training data; none: no such split
test: null
holdout: 0.05 # the share of the text that each cut split gets,
holdout_bytes: 1000000 # up to this size
unit: null # what an end token closes: line or document; null: the tokenizer's own
limit: null # read only so much for training: a number of documents, or a size such as 50MB
seed: 0 # of the splits and of the tokenizer's sample
text: null # the column, by name or by number from 0; null: by the usual names, or the only one that holds text
# For labelled data.
text_pair: null # the column of each pair's second text, or of the contexts of questions; none: single texts
label: null # the column of labels, scores, tags or answers; or a list of columns of 0 and 1, one for each class
label_separator: null # what stands between several labels in one cell
# For pairs and dialogues.
source: null # the column of the texts to read, or the suffix of their files, as en in train.en
target: null # the same for the texts to write
