# The keys that every tokenizer has. Set at most one.
size: null # special tokens included; null: by the size of the corpus (bpe, unigram), or no limit (the others)
source: null # take the tokenizer of a run, a bundle or a Hugging Face model
vocab: null # a file with one word a line, for word, segmented or cased
