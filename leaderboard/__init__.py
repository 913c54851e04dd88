"""Result files become a static site here."""
