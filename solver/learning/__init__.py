"""Kernel models of tables: logistic, ridge and non-negative regression on one Nyström core.

estimators → training → selection → validation → fitting → newton → rows

Only `estimators` loads scikit-learn, which is slow to import. The service trains and predicts without it.
"""
