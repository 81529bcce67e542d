"""These modules give each point of a view its sigma, and leave out the points that are unsound."""
