# Alpaca's 52,000 model-written instructions (not for commercial use), from the hub; for task=sft
defaults: [hub, _self_]

name: tatsu-lab/alpaca
revision: dce01c9b08f87459cf36a430d809084718273017
