"""What RViz shows at first sight: the opened map, a view that fits it, signs and a legend."""
