"""Making a ledger large by copying its rows inside the database."""


def copy_rows(ledger, table, rows, at_once, insert):
    """Run `insert` for each batch of `rows`, which it finds in a table named `originals`."""
    for start in range(0, len(rows), at_once):
        with ledger.driver.writing(None) as session:
            session.write(f"CREATE TEMPORARY TABLE originals AS SELECT * FROM {{{table}}} WHERE 1 = 0")
            places = ", ".join("?" * len(rows[0]))
            session.write_many(f"INSERT INTO originals VALUES ({places})", rows[start : start + at_once])
            session.write(insert)
            session.write("DROP TABLE originals")
