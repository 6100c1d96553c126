# WikiText-2, raw, from the hub
defaults: [hub, _self_]

name: Salesforce/wikitext
config: wikitext-2-raw-v1
revision: b08601e04326c79dfdd32d625aee71d232d685c3
val: validation
test: test
rows_are_lines: true
