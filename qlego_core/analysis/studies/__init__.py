"""Many models on the same splits, and what their differences mean.

A study is a list of cells, each one model. A trial is one cell on one seed's split. `study` says
what was asked, `planning` checks it and adds the controls, `running` gets every trial done, and
`results` and `report` say what came out.
"""
