"""Live play in the browser.

An untrained actor plays in a saved `viz.play` page, in headless Chromium with no GPU.
The page is asked for 60 steps a second, and episodes never end. A frame counts if the
picture was redrawn in it. The first second after the runtime loads is counted apart
from the next five. The last column asks for no pause between steps, and draws nothing.
The aim is to hold 60 frames a second.
"""

import os
import shutil
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from rlbook import viz
from rlbook.actors import make_actor
from rlbook.envs import CartPole, Pendulum

PACKAGES = ["playwright"]
FLAGS = ["--disable-background-networking", "--disable-component-update"]
MEASURE = """async () => {
  const frame = () => new Promise(requestAnimationFrame);
  const score = document.querySelector(".score");
  async function rate(seconds) {
    const start = await frame();
    let [frames, shown] = [0, score.textContent];
    while ((await frame()) < start + 1000 * seconds + 8) {  // And half a frame.
      frames += shown !== (shown = score.textContent);
    }
    return frames / seconds;
  }
  const rates = [await rate(1), await rate(5)];
  document.querySelector(".steady").click();
  const { config } = await import("rlbook/ui.js");
  const episode = await (await import("rlbook/episode.js")).Episode.open();
  await episode.reset(config.starts[0]);
  const start = performance.now();
  for (let step = 0; step < 2000; step++) await episode.step();
  return [...rates, 2e6 / (performance.now() - start)];
}"""


class EndlessCartPole(CartPole):
    def transition(self, state, action):
        state, reward, fell = super().transition(state, action)
        return state, reward, fell & False


CASES = {
    "CartPole": (EndlessCartPole, None),
    "CartPole, with an LSTM": (EndlessCartPole, "lstm"),
    "Pendulum": (Pendulum, None),
}


def row(page, folder, name):
    kind, memory = CASES[name]
    env, path = kind(seed=0, max_steps=None), Path(folder, "page.html")
    viz.play(env, make_actor(env, memory=memory, seed=0), fps=60).save(path)
    page.goto(path.as_uri())
    page.get_by_role("application").press("ArrowUp")
    page.locator(".live").wait_for()
    first, frames, steps = page.evaluate(MEASURE)
    return {
        "Env": name,
        "Frames in the first second": f"{first:.0f}",
        "Frames a second after it": f"{frames:.0f}" + ", missed" * (round(frames) < 60),
        "Steps a second, flat out": f"{round(steps, -1):,.0f}",
    }


def run():
    program = shutil.which(os.environ.get("CHROMIUM", "chromium"))
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as folder:
        browser = playwright.chromium.launch(executable_path=program, args=FLAGS)
        page = browser.new_page(offline=True)
        return [row(page, folder, name) for name in CASES]
