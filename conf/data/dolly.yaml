# Dolly's 15,000 instructions, answered by people, from the hub; for task=sft
defaults: [hub, _self_]

name: databricks/databricks-dolly-15k
revision: bdd27f4d94b9c1f951818a7da7fd7aeea5dbff1a
