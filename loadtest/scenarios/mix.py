"""All the scenarios at once."""

from loadtest.scenarios.clicks import Clicks
from loadtest.scenarios.ingestion import Ingestion
from loadtest.scenarios.monitoring import Monitoring
from loadtest.scenarios.offers import Offers
from loadtest.scenarios.shop import Shop

__all__ = ["Clicks", "Ingestion", "Monitoring", "Offers", "Shop"]
