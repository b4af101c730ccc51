from agents.http.route import Route

ROUTES: tuple[Route, ...] = ()
