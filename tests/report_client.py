"""Logging in to the report through Flask's test client."""

import re


def post_form(client, path, **fields):
    [form_token] = set(re.findall(r'"form_token" value="(.+?)"', client.get("/report/login").text))
    return client.post(path, data={"form_token": form_token, **fields})


def log_in(app, secret):
    client = app.test_client()
    assert post_form(client, "/report/login", secret=secret).status_code == 302
    assert is_logged_in(client)
    return client


def is_logged_in(client):
    return client.get("/report").status_code == 200
