# UltraFeedback's preferences, from the hub; for task=reward and dpo
defaults: [hub, _self_]

name: HuggingFaceH4/ultrafeedback_binarized
revision: 3949bf5f8c17c394422ccfab0c31ea9c20bdeb85
train: train_prefs
test: test_prefs
