"""The program that runs inside a sandbox, as its first process, and obeys Overnight over stdin and stdout.

It runs on whatever Python 3.8+ an image has, and starts with every sandbox. So it imports only those parts
of the standard library that load at once. When stdin closes, it ends with all that it started.
"""
