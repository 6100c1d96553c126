# FineWeb-Edu's sample of 10 billion tokens, from the hub; data.limit=1GB reads a part
defaults: [hub, _self_]

name: HuggingFaceFW/fineweb-edu
config: sample-10BT
revision: 87f09149ef4734204d70ed1d046ddc9ca3f2b8f9
