from playwright.sync_api import expect

from support import LABELS, TEXTS, eventually


def submit_by_hotkey(page, key):
    page.keyboard.press(key)
    with page.expect_response(lambda reply: "/annotations" in reply.url and reply.status == 201):
        page.keyboard.press("Control+Enter")


def test_a_rule_accepted_by_hotkey_changes_a_documents_prediction(connected, page):
    stream = f"/projects/{connected.id}/data?labeling=1"
    before = connected.stored_labels()[0][0]
    page.goto(stream)
    expect(page.locator(f"input[name='{before}']")).to_be_checked()

    page.goto(f"/projects/{connected.rules_id}/data")
    page.get_by_text("Label All Tasks").click()
    expect(page.locator(".examples mark").first).to_be_visible()
    submit_by_hotkey(page, "1")
    assert connected.settled().model.rules == 13

    # The next suggestion is edited into a rule that the model disagrees with.
    after = next(label for label in LABELS if label != before)
    expect(page.locator("input[name='Accept']")).not_to_be_checked()
    page.fill("textarea[name='rule']", " ".join(TEXTS[0].split()[:6]))
    page.get_by_text("Estimated precision").click()
    page.locator(f"input[name='{after}']").check()
    submit_by_hotkey(page, "1")
    assert connected.settled().model.rules == 14

    page.goto(stream)
    expect(page.get_by_text(TEXTS[0])).to_be_visible()
    expect(page.locator(f"input[name='{after}']")).to_be_checked()
    with page.expect_response(lambda reply: "/annotations" in reply.url):
        page.keyboard.press("Control+Enter")
    assert connected.settled().model.annotations == 1


def test_a_link_opens_the_best_suggestion_and_a_rule_can_be_typed(connected, page):
    suggestions = connected.cards("suggestion")
    best = min(suggestions, key=lambda card: (card["predictions"][0]["score"], card["id"]))
    page.goto(f"/projects/{connected.rules_id}/data?labeling=1")
    expect(page.get_by_role("heading", name=best["data"]["title"])).to_be_visible()
    submit_by_hotkey(page, "2")
    eventually(lambda: connected.status().model.rejected_rules == 1)

    page.goto(f"/projects/{connected.rules_id}/data?task={connected.cards('blank')[0]['id']}")
    page.fill("textarea[name='rule']", "debit card, C++ (beta)")
    page.locator("input[name='Billing']").check()
    with page.expect_response(lambda reply: "/annotations" in reply.url):
        page.get_by_role("button", name="Submit").first.click()
    assert connected.settled().model.rules == 14

    [shown] = connected.cards("preview")
    page.goto(f"/projects/{connected.rules_id}/data?task={shown['id']}")
    expect(page.locator(".examples mark").first).to_have_text("debit card", ignore_case=True)
    page.fill("textarea[name='rule']", 'paid() <-\n    "debit", "card".')
    page.get_by_text("Submit to keep it").last.click()
    submit_by_hotkey(page, "4")
    assert connected.settled().model.rules == 13
    assert "always: program:paid => Billing" in connected.command("rules list").stdout
