# SQuAD 1.1, questions on Wikipedia paragraphs, from the hub; for task=qa
defaults: [hub, _self_]

name: rajpurkar/squad
config: plain_text
revision: 7b6d24c440a36b6815f21b70d25016731768db1f
val: validation
test: none # It is not public.
