# WMT14, English to German, from the hub; for task=translate. For French: data.config=fr-en data.target=fr
defaults: [hub, _self_]

name: wmt/wmt14
config: de-en
revision: main
val: validation
test: test
source: en
target: de
