# Multi30k, captions of pictures in English and German, from the hub; for task=translate
defaults: [hub, _self_]

name: bentrevett/multi30k
revision: main
val: validation
test: test
source: en
target: de
