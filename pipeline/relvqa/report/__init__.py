"""Result tables, figures and the HTML report."""
