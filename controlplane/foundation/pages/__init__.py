"""What every app's pages share. `charts` and `text` import no Django, so reports can use them."""
