# @package _global_
# Instruction tuning: imitate the answers in instructions or conversations
defaults: [_dialogues, _self_]

task: sft
monitor: loss
