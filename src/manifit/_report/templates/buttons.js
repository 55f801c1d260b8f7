// Buttons that stay pressed.

const isPressed = (button) => button.getAttribute("aria-pressed") === "true";

function onToggle(button, changed) {
  button.onclick = () => {
    button.setAttribute("aria-pressed", !isPressed(button));
    changed(isPressed(button));
  };
}
