"""Audits, which show what a task's scores and a method's scores are made of."""
