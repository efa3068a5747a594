"""Uses a preview and the review page in Chromium, as a person would.

Run in a served project that has the branch `spring-sale`. The argument is a folder for pictures.
"""

import json
import os
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path
from sqlite3 import connect

from selenium import webdriver
from selenium.common.exceptions import WebDriverException
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import WebDriverWait

BRANCH = "spring-sale"
PICTURES = Path(sys.argv[1]).resolve()


def forkpress(*arguments, status=0, **variables):
    command = [os.environ["FORKPRESS"], "--json", *arguments]
    result = subprocess.run(
        command, check=False, stdout=subprocess.PIPE, env=os.environ | variables
    )
    assert result.returncode == status, result
    return json.loads(result.stdout)["data"] if result.stdout else None


def sql(branch, statement):
    with (
        closing(connect(f"{branch}/wp-content/database/.ht.sqlite")) as database,
        database,
    ):
        return [row[0] for row in database.execute(statement)]


def same(what, expected, actual):
    assert expected == actual, f"{what}: expected {expected!r}, got {actual!r}"
    print("ok:", what)


def start_browser():
    options = webdriver.ChromeOptions()
    for flag in [
        "--headless=new",
        "--no-sandbox",
        "--disable-dev-shm-usage",
        "--no-proxy-server",
        "--hide-scrollbars",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE *.localhost, EXCLUDE 127.0.0.1",
    ]:
        options.add_argument(flag)
    return webdriver.Chrome(service=Service("chromedriver"), options=options)


def wait(condition):
    patience = WebDriverWait(browser, 120, 0.1, ignored_exceptions=[WebDriverException])
    return patience.until(lambda _: condition())


def find(selector):
    return wait(lambda: browser.find_element(By.CSS_SELECTOR, selector))


def press(label):
    path = f'//*[self::button or self::a][normalize-space() = "{label}"]'
    wait(lambda: browser.find_element(By.XPATH, path).click() or True)


def see(text):
    wait(lambda: text in browser.find_element(By.TAG_NAME, "body").text)


def screen(width, height, scheme="light"):
    size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
    features = [{"name": "prefers-color-scheme", "value": scheme}]
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})


def photograph(name):
    for variant, width, height, scheme in [
        ("phone", 375, 1100, "light"),
        ("dark", 1100, 720, "dark"),
        ("light", 1100, 720, "light"),
    ]:
        screen(width, height, scheme)
        browser.save_screenshot(str(PICTURES / f"{name}-{variant}.png"))
        overflow = browser.execute_script(
            "return document.body.scrollWidth - innerWidth"
        )
        assert overflow <= 0, f"{name} is {overflow} pixels too wide for {variant}"


def publish_on_the_preview(preview):
    screen(1100, 720)
    browser.get(
        preview + "wp-login.php?redirect_to=" + preview + "wp-admin/media-new.php"
    )
    # The page moves the focus to this field shortly after it loads.
    wait(lambda: browser.switch_to.active_element.get_attribute("id") == "user_login")
    find("#user_login").send_keys("admin")
    find("#user_pass").send_keys("password\n")
    see("Upload")
    browser.save_screenshot(str(PICTURES / "upload.png"))
    find(".moxie-shim input[type=file]").send_keys(str(PICTURES / "upload.png"))
    find(".edit-attachment")
    image = sql(BRANCH, "SELECT guid FROM wp_posts WHERE post_type = 'attachment'")[0]
    same("it is stored with the site's address", "https://live.invalid/", image[:21])
    image = preview + image[21:]

    browser.get(preview + "wp-admin/post-new.php")
    find("iframe[name=editor-canvas]")
    browser.execute_script(
        """
        wp.data.dispatch('core/preferences').set('core/edit-post', 'welcomeGuide', false);
        wp.data.dispatch('core/editor').disablePublishSidebar();
        wp.data.dispatch('core/block-editor').insertBlocks(
            wp.blocks.createBlock('core/image', {url: arguments[0]}));
        """,
        image,
    )
    browser.switch_to.frame(find("iframe[name=editor-canvas]"))
    wait(lambda: find(".editor-post-title").send_keys("Tulips are in") or True)
    browser.switch_to.default_content()
    press("Publish")
    see("Post published.")
    browser.save_screenshot(str(PICTURES / "editor.png"))

    browser.get(preview + "tulips-are-in/")
    same("the post shows its uploaded image", 1100, image_width())
    same("main has no such post yet", [], tulips())


def image_width():
    image = find(".wp-block-image img")
    wait(lambda: image.get_property("complete"))
    return image.get_property("naturalWidth")


def follow_the_menu_after_a_merge(preview):
    """The menu has the live site's address, and the image that of an earlier preview."""
    forkpress("branch", "create", "summer")
    link = '{"label":"Flowers","url":"https://live.invalid/tulips-are-in/"}'
    menu = f"<!-- wp:navigation-link {link} /-->"
    query = "UPDATE wp_posts SET post_content = {} WHERE post_type = '{}'"
    sql(BRANCH, query.format(f"'{menu}'", "wp_navigation"))
    forkpress("merge", BRANCH, "--into", "summer")
    summer = forkpress("branch", "show", "summer")["preview_url"]
    browser.get(summer)
    press("Flowers")
    wait(lambda: "Tulips" in browser.title)
    same(
        "the menu stays on the preview", summer + "tulips-are-in/", browser.current_url
    )
    same("the tab names the branch", "[summer] Tulips", browser.title[:15])
    same("the merged post shows its image", 1100, image_width())

    old = "replace(post_content, 'https://live.invalid', 'http://gone.wp.localhost:1')"
    sql("summer", query.format(old, "post"))
    browser.refresh()
    same("also if it has an earlier preview's address", 1100, image_width())

    browser.get(preview + "wp-admin/")
    same("the admin bar names the branch", BRANCH, find("#wp-admin-bar-forkpress").text)
    browser.save_screenshot(str(PICTURES / "admin-bar.png"))


def look_at_main():
    browser.get(forkpress("branch", "show", "main")["preview_url"])
    see("LIVE: main. What you save here is on the live site.")
    press("Flowers")
    same("main shows the merged post's image", 1100, image_width())
    browser.save_screenshot(str(PICTURES / "main.png"))


def tulips():
    query = "SELECT post_status FROM wp_posts WHERE post_name = 'tulips-are-in'"
    return sql("main", query)


def announce_work():
    for name, link, summary, hours in [
        (
            "checkout-bot",
            ["--branch", "faster-checkout"],
            "Cut the checkout down to one page",
            0,
        ),
        ("seo-bot", [], "Rewrite the product descriptions", 5),
    ]:
        then = time.strftime(
            "%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() - hours * 3600)
        )
        clock = {"FORKPRESS_TEST_NOW": then}
        agent = forkpress("agent", "register", "--name", name, **clock)["id"]
        details = ["--task", summary, "--summary", summary, "--scope", f"file:{name}"]
        forkpress("intent", "publish", "--agent", agent, *link, *details, **clock)


def review(urls):
    forkpress("branch", "create", "faster-checkout")
    announce_work()
    for branch, title in [
        ("main", "Welcome to our shop"),
        (BRANCH, "Welcome to the spring sale"),
    ]:
        sql(branch, f"UPDATE wp_posts SET post_title = '{title}' WHERE ID = 1")
    browser.get(urls["review_url"])
    same("the token leaves the address bar", False, "token" in browser.current_url)
    press("Merge into")
    see("1 conflict to settle")
    photograph("conflict")
    press(f"Take {BRANCH}")
    see("is recorded")

    crash = {
        "FORKPRESS_TEST_FAILPOINT": "after-file-op",
        "FORKPRESS_TEST_FAILPOINT_ACTION": "exit",
    }
    forkpress("merge", BRANCH, "--into", "main", status=86, **crash)
    same("the crash left half a merge", ["publish"], tulips())
    press("forkpress")
    see("was interrupted")
    photograph("crash")
    press("Restore")
    see("Restored main")
    same("the crash is restored", [], tulips())

    # The browser has the cookie by now, and a preview's script tries to use it.
    control = browser.current_url.split("?")[0]
    browser.get(urls["preview_url"])
    browser.execute_script(
        """
        document.body.innerHTML = `<form method=post action="${arguments[0]}merge">
            <input name=source value=${arguments[1]}><input name=target value=main></form>`;
        document.forms[0].submit();
        """,
        control,
        BRANCH,
    )
    see("another site may not use this page")
    same("a preview cannot merge", [], tulips())

    forkpress("integrity", "check")
    browser.get(control)
    press(BRANCH)
    press("Merge into")
    see(f"Merged {BRANCH} into main:")
    photograph("overview")
    for text in ["active", "stranded", "no damage"]:
        see(text)
    same("the post is merged", ["publish"], tulips())
    title = sql("main", "SELECT post_title FROM wp_posts WHERE ID = 1")
    same("with the chosen title", ["Welcome to the spring sale"], title)


with start_browser() as browser:
    try:
        shown = forkpress("branch", "show", BRANCH)
        publish_on_the_preview(shown["preview_url"])
        follow_the_menu_after_a_merge(shown["preview_url"])
        review(shown)
        look_at_main()
    except Exception:
        browser.save_screenshot(str(PICTURES / "failure.png"))
        print(browser.current_url, find("body").text[:2000], file=sys.stderr)
        raise
