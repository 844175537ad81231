"""High-breakdown summaries for starts, and the background that outliers are judged against."""
