"""Kernel models of users' tables.

Training: routes → store → runner → (in the pool) tasks → training → dataset, document.
Predicting: routes → predictions → predictor → document.
"""
