"""The review page and its local server.

`server.serve_review` starts it. `app` has the routes, `state` applies the reviewer's actions,
`queries` answers the page's questions, and `gallery` gives out the images. The page itself is plain
JavaScript in `static/`.
"""
