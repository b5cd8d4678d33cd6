-- Whoever replaces the owner's credential wants others shut out, so the page's links and sessions end with it.
CREATE TRIGGER end_page_sessions AFTER DELETE ON credentials
WHEN old.kind = 'password'
BEGIN
    DELETE FROM credentials WHERE account_id = old.account_id AND kind = 'page';
END;
