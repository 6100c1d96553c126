# @package _global_
# Reinforcement learning on prompts: ppo.reward=REWARD_MODEL, CLASSIFIER or FILE.py:FUNCTION
defaults: [_dialogues, _self_]

task: ppo
monitor: reward

ppo:
  reward: null
  label: null # of a classifier: the class whose probability is the reward
  max_tokens: 64 # in an answer
  batches: 4 # of answers in a rollout
  passes: 2 # over them before the next
  kl: 6 # nats an answer, from the source. Past it the penalty rises; a quarter past it, a model is not saved
  penalty: 0.05 # the least for a nat, in standard deviations of the first scores
  clip: 0.2
  trace: 0.95 # GAE's lambda
  value_weight: 0.1

optim: {weight_decay: 0, warmup: 0.02, decay: 0.3}
trainer: {validations: 5, val_tokens: 8192, patience: null}
budget:
  default: {flops: 6e13, min_epochs: 0, max_epochs: 1, min_steps: 200, tokens: 1_000_000}
