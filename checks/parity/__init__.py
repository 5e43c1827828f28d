"""One loader against another: libraries, releases, a saved copy and a server."""
