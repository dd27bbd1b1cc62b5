"""Reading the runs of earlier releases into today's forms. Nothing else knows what those stored.

`results` reads a finished run as it lies. `crops` and `trials` let one go on with the trials that it has.
"""
