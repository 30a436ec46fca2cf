"""The routes and pages that span apps, and the API's description."""
