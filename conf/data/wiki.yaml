# 106 Wikipedia articles, offline; or any dump or WikiExtractor output: data.dump=PATH
defaults: [files, _self_]

kind: wiki
dump: null
