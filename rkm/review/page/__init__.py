"""The review page and its local server.

`server.serve_review` starts it, `app` has the routes, and `session` holds what they work on.
`state` applies the reviewer's actions, `filters` and `queries` answer the page's questions, `queue`
and `suggestions` say what to look at next, `gallery` gives out the images, and `watching` notices
when they change. The page is plain JavaScript in `static/`, and starts at `main.js`.
"""
