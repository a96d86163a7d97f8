from playwright.sync_api import expect

from edgeface.management.web.server import serve_console
from edgeface.site.bundles import build_gallery
from tests.support.console import open_browser
from tests.support.tuning_logs import DoorLog, log_visits
from tools.tuning.simulation import create_simulated_site


def test_tuning_page_apply_guard_and_undo_flow(tmp_path):
    with create_simulated_site(tmp_path / "site", 20) as site, serve_console(site.directory, 0) as guard:
        log_visits(site, 10, non_mated_margin=0.35)
        door, calibrated = DoorLog(site), build_gallery(site).threshold
        for _ in range(6):
            door.add_face(3, -0.05)
        with open_browser(guard.create_url()) as page:
            page.get_by_role("link", name="Tuning", exact=True).click()
            expect(page.get_by_role("link", name="Member 3", exact=True)).to_be_visible()
            expect(page.get_by_role("heading", name="Trade-off")).to_be_visible()

            page.get_by_role("button", name="Apply the recommended").click()
            expect(page.get_by_role("button", name="Undo the last threshold")).to_be_visible()
            recommended = build_gallery(site).threshold
            assert recommended != calibrated
            expect(page.get_by_role("heading", name=f"Now, at threshold {recommended:.3f}")).to_be_visible()

            page.get_by_label("Threshold", exact=True).fill("1")
            expect(page.locator("#estimates")).to_contain_text("Members refused at 1.000")
            page.get_by_role("button", name="Apply", exact=True).click()
            expect(page.get_by_role("dialog")).to_contain_text("would refuse about 100%")
            page.keyboard.press("Escape")
            assert build_gallery(site).threshold == recommended

            page.get_by_role("button", name="Undo the last threshold").click()
            expect(page.get_by_role("heading", name=f"Now, at threshold {calibrated:.3f}")).to_be_visible()
