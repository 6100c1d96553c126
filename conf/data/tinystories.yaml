# TinyStories, short stories in simple English, from the hub
defaults: [hub, _self_]

name: roneneldan/TinyStories
revision: f54c09fd23315a6f9c86f9dc80f725de7d8f9c64
val: validation
