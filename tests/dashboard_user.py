"""What a user does in the dashboard, for tests that drive it in a browser."""


def expect(locator):
    from playwright.sync_api import expect

    return expect(locator)


def figure(tab, name):
    """Scroll to a figure, and wait until it is drawn."""
    found = tab.locator(f"figure[data-name='{name}']")
    found.evaluate("figure => figure.scrollIntoView({block: 'center'})")
    expect(found).to_have_attribute("aria-busy", "false")
    expect(found.locator("canvas")).to_be_visible()
    return found


def figure_names(tab):
    return tab.locator("main figure").evaluate_all("figures => figures.map(figure => figure.dataset.name)")


def column(tab, header):
    """The cells of the table of trials that are under a header."""
    headers = tab.locator(".trials th").all_text_contents()
    return tab.locator(f".trials td:nth-child({headers.index(header) + 1})")


def middle(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def tick(plot, side, label):
    """The pixel of a tick on the x or the y axis."""
    return middle(plot.locator(f".ticks.{side}").get_by_text(label, exact=True))["xy".index(side)]


def ticks(plot, side):
    return [float(text) for text in plot.locator(f".ticks.{side} text").all_text_contents()]


def drag(tab, start, end):
    tab.mouse.move(*start)
    tab.mouse.down()
    tab.mouse.move(*end, steps=2)
    tab.mouse.up()


def choose(figure, label, option):
    figure.get_by_label(label, exact=True).select_option(label=option)
