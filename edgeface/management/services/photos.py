"""Erasing a stored photo."""

from edgeface.site import faces
from edgeface.site.change_log import record_change
from edgeface.site.database import Site
from edgeface.site.erasure import rewrite_personal_tables


def remove_photo(site: Site, subject_id: str, sample_id: int) -> None:
    """Erase one sample. Raise NotFoundError unless the person has it. Call it outside a transaction."""
    with site.write():
        faces.load_chip(site, subject_id, sample_id)
        faces.remove_samples(site, subject_id, [sample_id])
        record_change(site, "photo.remove", subject_id=subject_id)
    rewrite_personal_tables(site)
