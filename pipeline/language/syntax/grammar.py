"""The grammar of query text. `tokens.py` and `parser.py` supply its terminals."""

GRAMMAR = r"""
query: FROM name (PIPE stage)*

?stage: WHERE expression                                     -> where
      | PROJECT columns                                      -> project
      | LOOKUP name WHERE expression                         -> lookup
      | WINDOW amount [IN amount] [EVERY amount] [GRACE amount] -> window
      | GROUP BY columns                                     -> group
      | SUMMARIZE columns                                    -> summarize
      | SORT BY sort_key (_COMMA sort_key)*                  -> sort
      | LIMIT amount                                         -> limit
      | FOR amount                                           -> hold
      | UNTIL expression                                     -> until
      | KEEP amount                                          -> keep
      | MATCH [partition] steps [WITHIN amount] [GRACE amount] -> match

?amount: literal | parameter
columns: column (_COMMA column)*
column: expression [AS name]
sort_key: expression [ASC | DESC]

partition: PARTITION BY expression (_COMMA expression)*
steps: first_step later_step*
?first_step: step
           | FIRST_NOT expression UNTIL step                 -> first_absence
later_step: (THEN | NEXT) step
          | THEN_NOT expression [UNTIL step]                 -> absence
step: name COLON expression
    | expression                                             -> unnamed_step

?expression: conjunction (_OR conjunction)*
?conjunction: negation (_AND negation)*
?negation: comparison
         | NOT negation                                      -> not_
?comparison: sum
           | sum COMPARE sum                                 -> compare
           | sum [NOT] IN sum                                -> in_
           | sum IS [NOT] NULL                               -> is_null
           | sum BETWEEN sum _AND sum                        -> between
           | sum MATCHES sum                                 -> matches
?sum: product ((PLUS | MINUS) product)*
?product: unary ((STAR | SLASH | PERCENT) unary)*
?unary: atom
      | MINUS unary                                          -> negate
?atom: literal
     | parameter
     | name (SEGMENT | index)*                               -> field
     | name OPEN [arguments | STAR] CLOSE                    -> call
     | QUANTIFIER OPEN name IN sum WHERE expression CLOSE    -> quantified
     | OPEN_LIST [arguments] CLOSE_LIST                      -> list_of
     | OPEN expression CLOSE                                 -> bracketed

arguments: expression (_COMMA expression)*
index: OPEN_LIST LITERAL CLOSE_LIST
literal: LITERAL | NULL
parameter: PARAMETER
?name: NAME

%declare FROM WHERE PROJECT WINDOW EVERY GRACE GROUP BY SUMMARIZE SORT ASC DESC LIMIT FOR MATCH PARTITION
%declare LOOKUP KEEP QUANTIFIER FIRST_NOT
%declare AS THEN NEXT THEN_NOT UNTIL WITHIN _OR _AND NOT IN IS NULL BETWEEN MATCHES
%declare NAME SEGMENT LITERAL PARAMETER COMPARE
%declare PIPE _COMMA COLON PLUS MINUS STAR SLASH PERCENT OPEN CLOSE OPEN_LIST CLOSE_LIST
"""
