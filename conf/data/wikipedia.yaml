# All of English Wikipedia, from the hub; data.config=20231101.zh for Chinese
defaults: [hub, _self_]

name: wikimedia/wikipedia
config: 20231101.en
revision: b04c8d1ceb2f5cd4588862100d08de323dccfbaa
