"""The guest: the program that runs as a sandbox's first process and does what Overnight asks of it.

Requests come on stdin, and answers go to stdout. When stdin closes, the guest ends with all that it started.
It runs on whatever Python an image has, from 3.8 on, so it may use only the standard library.
"""
