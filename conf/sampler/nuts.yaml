name: nuts
target_accept: 0.8
