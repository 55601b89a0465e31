"""What any provider behind an API needs: concurrency, retries, and keeping keys secret."""
