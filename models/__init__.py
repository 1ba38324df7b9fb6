"""What is stored: domain types, the sweep file's schema, tables, migrations and queries."""
