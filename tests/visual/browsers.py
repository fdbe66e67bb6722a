"""Chromium and Firefox, driven through WebDriver, and a report open in one of them."""

import base64
import io
import os
import shutil
import subprocess
from contextlib import contextmanager

import numpy as np
import pytest
from PIL import Image

webdriver = pytest.importorskip("selenium.webdriver")

_RECORD_FAULTS = """
  window.faults = [];
  addEventListener("error", (event) => faults.push(event.message));
  addEventListener("unhandledrejection", (event) => faults.push(String(event.reason)));
  addEventListener("securitypolicyviolation", (event) => faults.push(event.violatedDirective));
"""
_QUIET = ("disable-quic", "no-first-run", "disable-background-networking", "disable-component-update", "disable-sync")


def _program(*names):
    return next(filter(None, map(shutil.which, names)), None) or pytest.skip(f"needs {names[0]} on PATH")


@contextmanager
def chromium():
    options = webdriver.ChromeOptions()
    options.binary_location, options.enable_bidi = _program("chromium", "chromium-browser"), True
    as_root = ["no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    for flag in ("headless", "disable-gpu", "enable-unsafe-swiftshader", "disable-dev-shm-usage", *_QUIET, *as_root):
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(_program("chromedriver"))) as driver:
        yield driver


@contextmanager
def firefox():
    options, program = webdriver.FirefoxOptions(), _program("geckodriver")
    options.binary_location, options.enable_bidi = _program("firefox", "firefox-esr"), True
    options.add_argument("-headless")
    options.set_preference("webgl.force-enabled", True)
    # Even headless, Firefox has WebGL only where there is a display.
    command = [_program("Xvfb"), "-displayfd", "1", "-nolisten", "tcp"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as screen:
        try:
            environment = {**os.environ, "DISPLAY": f":{screen.stdout.readline().strip()}"}
            with webdriver.Firefox(options, webdriver.FirefoxService(program, env=environment)) as driver:
                yield driver
        finally:
            screen.terminate()


class OpenReport:
    def __init__(self, driver, path, width=1100, script=""):
        self.driver = driver
        # Without a graphics card, drawing is most of the time, so it is done with half the pixels each way.
        size = {"width": width, "height": 700}
        driver.browsing_context.set_viewport(driver.current_window_handle, size, device_pixel_ratio=0.5)
        preload = driver.script.pin(f"() => {{ {_RECORD_FAULTS} {script} }}")
        driver.get(path.as_uri())
        driver.script.unpin(preload)

    def faults(self):
        """The page's errors, and anything that it asked for besides its own file."""
        return self.value(
            "[...window.faults ?? [], ...performance.getEntriesByType('resource').map((one) => one.name)]"
        )

    def value(self, expression, *arguments):
        """The expression's value, once the page has drawn what it was asked to."""
        drawn = "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"
        return self.driver.execute_script(f"return {drawn}.then(() => {expression})", *arguments)

    def all(self, selector):
        return self.driver.find_elements("css selector", selector)

    def one(self, selector):
        return self.driver.find_element("css selector", selector)

    def text(self, selector):
        return self.one(selector).text

    def button(self, label):
        return self.driver.find_element("xpath", f"//button[normalize-space()='{label}']")

    def choose(self, selector, label):
        self.one(selector).find_element("xpath", f"option[.='{label}']").click()

    def press(self, *keys):
        self.driver.switch_to.active_element.send_keys(*keys)

    def type_tolerance(self, text):
        enter = "arguments[0].select(); document.execCommand('insertText', false, arguments[1])"
        self.driver.execute_script(f"arguments[0].focus(); {enter}", self.one("#tolerance"), text)

    def figures(self):
        """Those under the histogram, by their labels."""
        cells = "[...document.querySelectorAll('#gap-facts dt')]"
        return dict(self.value(f"{cells}.map((label) => [label.textContent, label.nextSibling.textContent])"))

    def box(self, element):
        return self.value("arguments[0].getBoundingClientRect().toJSON()", element)

    def is_in_sight(self, element):
        box = self.box(element)
        return box["top"] >= -1 and box["bottom"] <= 701

    def picture(self, pane):
        address = self.value("arguments[0].toDataURL()", self.all("canvas")[pane])
        return np.asarray(Image.open(io.BytesIO(base64.b64decode(address.partition(",")[2]))).convert("RGBA"), int)

    def colours(self, pane):
        """Where a view has each colour."""
        red, green, blue, _ = np.moveaxis(self.picture(pane), 2, 0)
        return {
            "orange": (red > 2 * blue) & (2 * green > red) & (green < 0.8 * red),
            "blue": (blue > 2 * red) & (blue > 1.3 * green),
            "green": green > 1.3 * np.maximum(red, blue),
            "white": np.minimum(red, blue) > 90,
            "red": red > 3 * green,
        }
