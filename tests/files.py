"""Small files that begin as real ones do."""

from weir.bus import File


def photo(number=0):
    return File(b"\x89PNG\r\n\x1a\n" + b"pixels %d " % number * 50, f"dent {number}.png")


def pdf(pages=1, name="my  claim_v2.pdf"):
    return File(b"%PDF-1.7 <</Type /Pages>>" + b"<</Type /Page>>" * pages, name)


PHOTO, FORM = photo(), pdf()
