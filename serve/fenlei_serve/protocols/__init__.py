"""From requests to replies, in each protocol that is served. Nothing here knows a transport."""
